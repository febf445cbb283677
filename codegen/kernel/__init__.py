"""What a kernel is. Both the writing half and the running half build on this."""
