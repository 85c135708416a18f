"""When does it happen? The simpy loop: routers, engines and storage devices."""
