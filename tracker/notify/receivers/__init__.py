"""One file per kind of receiver. A receiver's address is a secret: no error or log line may contain it."""
