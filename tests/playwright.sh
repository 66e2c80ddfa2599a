#!/usr/bin/env bash
# Three commands meet one browser through an open connection: playwright.sh SANSMCP PLAYWRIGHT-MCP
set -euo pipefail
sansmcp=$1
SANSMCP_HOME=$(mktemp -d)
export SANSMCP_HOME
cd "$SANSMCP_HOME"
echo '<button id="order" onclick="this.outerText = `Ordered ${6 * 7} copies`">Order</button>' >shop.html

"$sansmcp" open web -- "$2" --headless --isolated --no-sandbox --allow-unrestricted-file-access --executable-path "$(command -v chromium)"
trap '"$sansmcp" close web; rm -r "$SANSMCP_HOME"' EXIT
"$sansmcp" call browser_navigate "url=file://$PWD/shop.html" --session web
"$sansmcp" call browser_click 'target=#order' --session web
"$sansmcp" call browser_snapshot --session web | grep 'Ordered 42 copies'
