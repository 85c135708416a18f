"""Why did my cache miss, what did it cost, and what should I change?"""
