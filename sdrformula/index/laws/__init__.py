"""The laws of y given the indices that `auto` compares. The likeliest steers the basis.

rivals      which laws suit a response; the way in
base        what a law must offer; and a family as a law
location    a numeric response, on one of the scales in `transforms`, with errors from `student`
"""
