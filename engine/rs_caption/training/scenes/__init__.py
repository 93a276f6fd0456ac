"""The pictures that training shows: crops, degraded views, and drawn weather, water and land cover."""
