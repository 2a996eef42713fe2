"""The state of the Memory panel's views, with no screen attached."""
