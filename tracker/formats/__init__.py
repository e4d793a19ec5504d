"""Files and foreign formats, turned into model values."""
