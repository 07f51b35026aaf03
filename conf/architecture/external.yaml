# Your own agent: any program, run once per trial, that reaches the services through the proxy.
_target_: components.architectures.external.External
command: ???      # a list of words, such as [python, agent.py]
restart: null     # the words that start it again after the fault kill_agent
cwd: null
env: {}
files: null       # a folder that is copied into each trial's {{ workdir }}
transport: http   # or stdio: how {{ mcp_config }} gives the servers
