"""What makes CPython inside a component behave as it does outside. Only the glue imports this."""
