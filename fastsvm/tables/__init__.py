"""From a user's file to a feature matrix, and from predictions back to a file."""
