from django.contrib import admin

from .models import Patient, Room, Visit

admin.site.register(Patient, list_display=("name", "born", "phone"))
admin.site.register(Visit, list_display=("patient", "kind", "note"))
admin.site.register(Room)
