"""The module's widgets. `panel` holds the pages, and a page reaches shared services only through `context`."""
