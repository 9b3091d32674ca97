"""The command line. Commands import the numerical libraries only once they run, so that --help is instant."""
