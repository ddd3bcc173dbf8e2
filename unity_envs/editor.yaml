# The scene that is open in the local Unity editor. Press Play when prompted.
build: editor
timeout: 240
