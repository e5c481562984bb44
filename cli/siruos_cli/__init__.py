"""The `siruos` command."""
