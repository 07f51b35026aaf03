"""The proxy between an outside agent and all that it calls.

A request goes from a port to a front (MCP, A2A, HTTP or the model), which asks its codec whether it is a call.
The session decides a call's faults and records it, and `core.wire` takes it to its upstream and enacts those faults.
"""
