"""The only code that knows of earlier formats. Each file is turned into today's as it is read."""
