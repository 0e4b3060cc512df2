"""What each page shows. The templates lay it out."""
