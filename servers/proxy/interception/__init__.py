"""Bringing the HTTP and HTTPS calls of an unchanged program to the proxy.

Proxy variables lead most clients to a `Tap`, and the start-up hooks lead Python and Node there whatever the client.
The run's `Authority` vouches for the hosts that the tap answers for.
"""
