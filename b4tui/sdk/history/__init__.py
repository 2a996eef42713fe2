"""Threads' histories, stored so that they grow by what each step adds."""
