"""Moving tracks, from radar plots, ARPA targets, AIS and bearings."""
