"""What happens at a site, lane by lane. It knows nothing of memory, processors or engines."""
