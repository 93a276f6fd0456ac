"""What to caption: a layer's files, or its pixels as QGIS draws them."""
