"""From a table's columns to the solver's rows: encoding, scaling, moments, equal rows and fingerprints."""
