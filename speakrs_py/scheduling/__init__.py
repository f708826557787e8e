"""Keeps decoders, lanes and clustering busy at once, for one recording or a million.

scheduler   what a pipeline holds
run         on the caller's thread: admits recordings, reports progress, yields results
job         one recording, from its source to its Analysis
dispatcher  a thread for each lane, and what happens after a fault
backlog     which waiting stretches make the next batch
devices     from a device string to cards
worker      a card in a process of its own
"""
