"""What a chain file means: each function by itself, in the written order, a packet at a time.

Slow on purpose. It knows no merged table, no class and no core, and the tests hold every target
to it.
"""
