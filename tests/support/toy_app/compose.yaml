services:
  toy:
    image: ${READPROOF_BASE_IMAGE}
    command: [python3, -B, -c, "import server, socket; server.serve(socket.create_server(('', 8000)))"]
    environment: [READPROOF_PARAMETERS]
    working_dir: /toy
    volumes: [".:/toy:ro"]
    ports: ["8000:8000"]
