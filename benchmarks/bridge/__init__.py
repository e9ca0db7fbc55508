"""Time Python and R functions, each in a process of its own that can be stopped.

`worker.py` sends tab-separated commands, one a line, to `serve.py` or `serve.R`:

    load FOLDER            read the inputs and pass them to the adapter, which returns a call
    time AT_LEAST LIMIT    repeat the call for AT_LEAST seconds; reply with the mean time
    save FILE              write the call's last result as float64; reply with its shape
    memory                 reply with the call's peak allocation in bytes (Python only)

A reply is "@@", a status and its values. Any other line is the solver's own output.
"""
