# openapi-python-client does not know JSON lines, and would leave a job's rows out.
content_type_overrides:
  application/x-ndjson: text/plain
# So that kind="vector" works, as it does in JSON.
literal_enums: true
