"""The page itself, in real browsers. As a package, these tests share one, which closes after the last."""
