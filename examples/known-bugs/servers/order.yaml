# A new stand-in for each trial, so that its list holds that trial's writes alone.
shop: {http: "http://127.0.0.1:{{ port }}", command: python3, args: [stand_in.py, "{{ port }}"], fresh: trial}
