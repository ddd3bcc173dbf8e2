"""Static scenes in which rovers drive: their geometry, textures and start positions."""
