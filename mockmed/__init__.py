"""MockMed: a small clinic app, its tasks, and the scripted agent and harnesses that go with them."""
