"""The built-in runtime: B4's protocol and files on LangGraph, in a process of its own."""
