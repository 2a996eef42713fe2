"""Evals as data: cases, their files, scorers and reports. Running them is `runtime.evals`."""
