"""DynamoDB. The only code that knows item shapes; CONTRIBUTING.md lists them."""
