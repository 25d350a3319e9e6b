from django.db import models


class Patient(models.Model):
    name = models.CharField(max_length=100)
    born = models.DateField()
    phone = models.CharField(max_length=30)

    def __str__(self) -> str:
        return f"{self.name} ({self.born})"


class Visit(models.Model):
    patient = models.ForeignKey(Patient, models.CASCADE)
    kind = models.CharField(max_length=1, choices={"C": "Consult", "F": "Follow-up", "T": "Triage"})
    note = models.TextField()
    created = models.DateTimeField(auto_now_add=True)


class Room(models.Model):
    name = models.CharField(max_length=30)

    def __str__(self) -> str:
        return self.name
