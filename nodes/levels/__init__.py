"""Sound levels: broadband and two decidecade bands, for every minute and for each passage."""
