"""The rules of a job. Nothing here touches SQL, Redis, Celery or a clock. Start at `advance`."""
