# The new text holds the old, so the edit can be made again.
write_file: {path: "{{ name }}", content: one}
edit_file: {path: "{{ name }}", edits: [{oldText: one, newText: one more}]}
