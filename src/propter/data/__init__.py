"""The schema and the `Table`: values as read, row identity, roles and the options that describe them."""
