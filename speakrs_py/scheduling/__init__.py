"""Runs a pipeline's steps on threads, so that all are busy at once, for one recording or a million.

scheduler   what a pipeline holds
call        on the caller's thread: admits recordings, reports progress, yields results
job         one recording on its way through the steps
dispatcher  a thread for each backend, and what happens after a fault
backlog     which waiting stretches make the next batch
settings    the options of a pipeline
engine      an open device: here, or after a fault in a process of its own
devices     from a device string to engines
head_start  a card that opens beside the imports
"""
