"""Tables as spreadsheets and gateways write them: their headers, numbers and times."""
