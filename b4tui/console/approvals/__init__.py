"""Prompts: what waits, what each will do, sending the answers, and the record of them."""
