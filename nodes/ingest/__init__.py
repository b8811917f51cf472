"""The stage that takes sound in: from files and, in `feeds`, live. Both keep one account of what has been heard."""
