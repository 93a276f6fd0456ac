"""The caption layer: its schema, its GeoPackage store, its QGIS style and its exports."""
