"""With no __init__.py beside it, this stays out of the jax wheel, as many test helpers do."""


def square(number):
    return number * number
