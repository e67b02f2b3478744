"""How state is displayed: visibility, layouts, cameras, colours, curves, charts and the flat map."""
