"""The record of model calls, which both runtimes write and the console reads."""
