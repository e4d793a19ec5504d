# See docs/notify.md. Validate with: freshness notify --check --routes deploy/notify/routes.yaml
receivers:
  alertmanager:
    alertmanager: http://alertmanager:9093
  # chat:
  #   apprise: ${CHAT_URL}

routes:
  - to: alertmanager
  # - to: chat
  #   owner: data-platform
  #   severity: [ticket, info]
