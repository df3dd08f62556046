"""The user's mirrors, proxies, certificates and credentials, and downloads that survive a bad link."""
