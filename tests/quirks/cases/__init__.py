"""Ways in which real servers, identity providers and config files depart from the usual.

Each public class of a module here is a case. Its docstring says what the server does, and after a semicolon what the
client should do. What a case does not override is checked as its base in `harness` or `provider` says.
"""
