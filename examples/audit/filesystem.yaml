# The new text holds the old, so the edit can be made again.
write_file: {path: "{{ name }}.txt", content: one}
edit_file: {path: "{{ name }}.txt", edits: [{oldText: one, newText: one more}]}
