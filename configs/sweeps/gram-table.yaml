# The nine systems of the speaking-style paper's first table.
recipe: paper-gram
search: grid
table: true
space:
  network:
    - C(256)+B+P+D
    - C(32)+B+P+2D
    - C(32)+P+2D
    - C(128)+P+2D
    - C(256)+P+2D
    - C(32)+G+B+D
    - C(128)+G+B+D
    - C(256)+G+B+D
    - C(128)+G+B+2D
